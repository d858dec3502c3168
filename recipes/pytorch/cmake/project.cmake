# CMake reads this after each project(). It holds what setup.py cannot pass on, and needs no patch
# that Fujitsu's branch might refuse.

# The profile's MPI, and not the first one on PATH.
foreach(pair "C;MPICC" "CXX;MPICXX")
  list(GET pair 0 language)
  list(GET pair 1 variable)
  string(REGEX MATCH "^([^ ]*) *(.*)" command "$ENV{${variable}}")
  set(MPI_${language}_COMPILER "${CMAKE_MATCH_1}" CACHE STRING "")
  set(MPI_${language}_COMPILER_FLAGS "${CMAKE_MATCH_2}" CACHE STRING "")
endforeach()

if(PROJECT_NAME STREQUAL "Torch")
  include("${CMAKE_SOURCE_DIR}/forgebuild-unity/unity.cmake")
  include("${CMAKE_CURRENT_LIST_DIR}/parts.cmake")
  if(DEFINED ENV{UNITY_BATCHES})
    include("${CMAKE_CURRENT_LIST_DIR}/$ENV{UNITY_BATCHES}")
  endif()
  cmake_language(DEFER CALL batch_other_libraries)
endif()

if(CMAKE_CURRENT_SOURCE_DIR MATCHES "/third_party/sleef$")
  # SLEEF carries a value as the sum of two, and relaxed arithmetic cancels the smaller one.
  # tanh(1e-8) is then zero.
  string(REGEX REPLACE "-Kfast|-Ofast|-ffast-math" "-O3" CMAKE_C_FLAGS "${CMAKE_C_FLAGS}")
  # It would expect its generators ready-made. Here the target's programs run under the emulator.
  set(CMAKE_CROSSCOMPILING FALSE)
  # The first three serve only its tests. Processors with these instructions are served by others.
  foreach(unused SSL MPFR FFTW SSE4 FMA4)
    set(SLEEF_DISABLE_${unused} ON CACHE BOOL "")
  endforeach()
endif()
