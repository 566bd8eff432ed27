hloom_library(hloom_emit FOLDERS dot html report LINKS hloom_graph nlohmann_json::nlohmann_json)

add_subdirectory(cuda)
