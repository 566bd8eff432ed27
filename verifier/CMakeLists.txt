hloom_library(hloom_verifier FOLDERS . shapes LINKS hloom_graph nlohmann_json::nlohmann_json)
