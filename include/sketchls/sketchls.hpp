#pragma once

// Includes every public header except <sketchls/mpi.hpp>.

#include <sketchls/bounded_lstsq.hpp>
#include <sketchls/glm.hpp>
#include <sketchls/glm_lasso.hpp>
#include <sketchls/lasso.hpp>
#include <sketchls/lasso_cv.hpp>
#include <sketchls/lasso_path.hpp>
#include <sketchls/learn/learn_sketch.hpp>
#include <sketchls/learn/sketch_file.hpp>
#include <sketchls/least_squares_solver.hpp>
#include <sketchls/lstsq.hpp>
#include <sketchls/ridge_cv.hpp>
#include <sketchls/ridge_path.hpp>
#include <sketchls/sketch_preconditioner.hpp>
#include <sketchls/sketches/count_sketch.hpp>
#include <sketchls/sketches/gaussian.hpp>
#include <sketchls/sketches/learned.hpp>
#include <sketchls/sketches/row_sampling.hpp>
#include <sketchls/sketches/sjlt.hpp>
#include <sketchls/sketches/srht.hpp>
#include <sketchls/solvers/gradient_descent.hpp>
#include <sketchls/solvers/ihs.hpp>
#include <sketchls/solvers/preconditioned_ls.hpp>
#include <sketchls/solvers/row_sampling_ls.hpp>
#include <sketchls/solvers/sgd.hpp>
#include <sketchls/solvers/sketch_and_solve.hpp>
#include <sketchls/streaming.hpp>
