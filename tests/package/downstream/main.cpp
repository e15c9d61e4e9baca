bool is_linked_to_sketchls();

int main() { return is_linked_to_sketchls() ? 0 : 1; }
