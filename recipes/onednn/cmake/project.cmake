# CMake reads this after project(). It shortens the build, once oneDNN has made its targets.
include_guard(GLOBAL)
include("${CMAKE_SOURCE_DIR}/forgebuild-unity/unity.cmake")
if("$ENV{FORGE_VERSION}" MATCHES "^3[.]7[.]")
  include("${CMAKE_CURRENT_LIST_DIR}/batches-3.7.cmake")
endif()

function(shorten_build)
  # These list the implementations, or are the last resort where no kernel can be written.
  lower_level(dnnl_cpu "_list[.]|/ref_[^/]*(_int8|lrn|prelu|shuffle|resampling|reduction)|/reorder/" -O1)
  if(TARGET dnnl_cpu_x64)
    # These run once, to write a kernel. The code that they write is the same at any level.
    lower_level(dnnl_cpu_x64 "_kernel|_utils|_post_ops|/injectors/|/(lrn|prelu|shuffle)/|/jit_uni_[^/]*(norm|binary|eltwise|softmax|resampling|reduction|i8i8)" -O1)
    # Each is one function of some thousand calls, on which Clang spends minutes at -O1.
    lower_level(dnnl_cpu_x64 "_autogen[.]" -O0)
  endif()
  set(UNITY_BEFORE_FIRST_FILE "#include \"${CMAKE_CURRENT_FUNCTION_LIST_DIR}/headers-first.hpp\"\n")
  foreach(target dnnl_common dnnl_cpu dnnl_cpu_x64)
    compile_in_batches(${target})
  endforeach()
endfunction()

cmake_language(DEFER CALL shorten_build)
