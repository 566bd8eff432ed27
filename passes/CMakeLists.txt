hloom_library(hloom_passes FOLDERS . fusion memory offload simplify LINKS hloom_graph)
