hloom_library(hloom_graph
  FOLDERS . analysis compare eval input text
  LINKS absl::flat_hash_map absl::flat_hash_set absl::node_hash_set absl::inlined_vector
        absl::statusor absl::str_format absl::strings)
