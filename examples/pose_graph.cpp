// Optimises a planar pose graph by Gauss-Newton. No pose is anchored: the Jacobian has three null vectors, the rigid
// motions, and each step is the minimum-norm solution. The sparsity pattern is constant, so it is analysed once.
#include <cmath>
#include <map>
#include <numbers>
#include <print>
#include <utility>
#include <vector>

#include <Eigen/Geometry>
#include <Eigen/SparseCore>

#include <sketchls/least_squares_solver.hpp>

namespace {

using Eigen::Index;
using Eigen::Vector3d;
using Poses = Eigen::Matrix3Xd;  // x, y and heading
using Sparse = Eigen::SparseMatrix<double>;

const Vector3d noise_stddev(0.02, 0.02, 0.005);

struct Measurement {
  Index from, to;
  Vector3d motion;
};

/// Pose b in the coordinate frame of pose a.
Vector3d compute_relative_pose(const Vector3d& a, const Vector3d& b) {
  Vector3d motion = b - a;
  motion.head<2>() = Eigen::Rotation2Dd(-a.z()) * motion.head<2>();
  return motion;
}

Vector3d apply_motion(const Vector3d& pose, Vector3d motion) {
  motion.head<2>() = Eigen::Rotation2Dd(pose.z()) * motion.head<2>();
  return pose + motion;
}

/// Simulates a random walk on a grid, with a loop closure at each revisited node. Sets `poses` to the odometry
/// estimate.
std::vector<Measurement> simulate_measurements(Poses& poses) {
  sketchls::RandomStream random(1);
  Poses true_poses = Poses::Zero(3, poses.cols());
  std::vector<Measurement> measurements;
  const auto add_measurement = [&](Index from, Index to) {
    const Vector3d error{random.normal(), random.normal(), random.normal()};
    measurements.push_back(
        {from, to, compute_relative_pose(true_poses.col(from), true_poses.col(to)) + noise_stddev.cwiseProduct(error)});
  };
  std::map<std::pair<long, long>, Index> last_visit;
  poses.col(0).setZero();
  for (Index k = 1; k < poses.cols(); ++k) {
    const double turn = static_cast<double>(random.below(3) - 1) * std::numbers::pi / 2;
    true_poses.col(k) = apply_motion(true_poses.col(k - 1), {1, 0, turn});
    add_measurement(k - 1, k);
    poses.col(k) = apply_motion(poses.col(k - 1), measurements.back().motion);
    Index& visit = last_visit[{std::lround(true_poses(0, k)), std::lround(true_poses(1, k))}];
    if (visit > 0) add_measurement(visit, k);
    visit = k;
  }
  return measurements;
}

/// Computes the residuals r, divided by their standard deviations, and their Jacobian J.
void linearise_residuals(const std::vector<Measurement>& measurements, const Poses& poses, Sparse& J,
                         Eigen::VectorXd& r) {
  std::vector<Eigen::Triplet<double>> entries;
  for (Index row = 0; const auto& [from, to, motion] : measurements) {
    const Vector3d predicted = compute_relative_pose(poses.col(from), poses.col(to));
    Eigen::Matrix3d jacobian_to = Eigen::Matrix3d::Identity();
    jacobian_to.topLeftCorner<2, 2>() = Eigen::Rotation2Dd(-poses(2, from)).matrix();
    Eigen::Matrix3d jacobian_from = -jacobian_to;
    jacobian_from.col(2) = Vector3d(predicted.y(), -predicted.x(), -1);
    for (Index i = 0; i < 3; ++i, ++row) {
      r[row] = (motion[i] - predicted[i]) / noise_stddev[i];
      for (Index j = 0; j < 3; ++j) {
        entries.emplace_back(row, 3 * from + j, jacobian_from(i, j) / noise_stddev[i]);
        entries.emplace_back(row, 3 * to + j, jacobian_to(i, j) / noise_stddev[i]);
      }
    }
  }
  J.setFromTriplets(entries.begin(), entries.end());
}

}  // namespace

int main() {
  Poses poses(3, 5000);
  const std::vector<Measurement> measurements = simulate_measurements(poses);
  Sparse J(3 * std::ssize(measurements), poses.size());
  Eigen::VectorXd r(J.rows());
  linearise_residuals(measurements, poses, J, r);

  sketchls::LeastSquaresSolver<Sparse> solver;
  solver.analyzePattern(J);
  for (int step = 1; step <= 20; ++step) {
    const Eigen::VectorXd update = solver.factorize(J).solve(r);
    if (solver.info() != Eigen::Success) return 1;
    const Index degrees_of_freedom = J.rows() - solver.rank();
    const Index nullity = J.cols() - solver.rank();
    poses += update.reshaped(3, poses.cols());
    linearise_residuals(measurements, poses, J, r);
    std::println("step {:2}: norm {:.1e}, nullity {}, chi-squared over its degrees of freedom {:.4f}", step,
                 update.norm(), nullity, r.squaredNorm() / static_cast<double>(degrees_of_freedom));
    if (update.norm() < 1e-6) return 0;
  }
  return 1;
}
