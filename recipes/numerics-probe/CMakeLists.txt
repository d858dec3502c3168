cmake_minimum_required(VERSION 3.18)
project(numerics_probe C)
find_package(OpenMP REQUIRED)

add_library(_kernels MODULE kernels.c)
set_target_properties(_kernels PROPERTIES PREFIX "")
target_include_directories(_kernels PRIVATE ${PYTHON_INCLUDE_DIR})
target_link_libraries(_kernels PRIVATE OpenMP::OpenMP_C)
install(TARGETS _kernels DESTINATION numerics_probe)
