# Divides libtorch_cpu and libtorch_python into parts, by how much their speed matters.
#
# Each part is an object library with its own level and precompiled header, since GCC compiles at
# the level that the header was made with. The linker keeps the first copy of an inline function
# that it meets. So the parts are linked from the fastest to the slowest, and those that need more
# than the baseline processor come last.

# What runs while a program is traced, compiled or exported, or serves other kinds of machine.
set(COLD_FILES
  "/TraceType_|/Register(Functionalization|[A-Za-z]*(Meta|XPU|NonFunctional))|/ATenOpList"
  "^aten/src/ATen/(native/)?(nnapi|xnnpack|vulkan|metal)/"
  "^torch/csrc/(lazy|distributed/(rpc|autograd))/"
  "^torch/csrc/jit/(backends|codegen|mobile|operator_upgraders|passes|runtime/static|tensorexpr)/")
# What runs often, but spends its time in the operators that it calls.
set(WARM_FILES
  "^aten/src/ATen/(functorch|native/ao_sparse)/|/Register[A-Za-z]*(Sparse|Nested|Quantized)"
  "/CompositeViewCopyKernels"
  "^torch/csrc/(api|distributed|inductor|jit|monitor|profiler)/")
# Every start parses some thousand schemas.
set(HOT_FILES "^torch/csrc/jit/frontend/(function_schema_parser|schema_type_parser|lexer)[.]")
# The way from Python to an operator and back.
set(HOT_BINDINGS
  "/python_(variable|torch_functions|nn_functions|function[.]|cpp_function|engine|hook)"
  "^torch/csrc/(utils/|tensor/|dynamo/|Dtype|Device|Size|DynamicTypes|jit/python/pybind_utils)")

# PyTorch's own precompiled header leaves out the operators and the JIT, so that its developers can
# change them cheaply. A build from scratch would then parse them again for each unit.
set(OPERATOR_HEADERS ATen/core/ATen_pch.h ATen/ATen.h ATen/NativeFunctions.h ATen/TensorIterator.h
  ATen/core/dispatch/Dispatcher.h torch/library.h)
set(JIT_HEADERS torch/csrc/jit/ir/ir.h torch/csrc/jit/api/module.h)
set(BINDING_HEADERS torch/csrc/python_headers.h ATen/ATen.h ${JIT_HEADERS}
  torch/csrc/utils/pybind.h torch/csrc/utils/python_arg_parser.h)
# These define again what those headers hold, or would find a name twice.
set(WITHOUT_HEADERS "/(UfuncCPU_add|TensorMethods|PixelShuffle|TensorTransformations|object_ptr)[.]cpp$")

# A file sets these to forbid headers that the next file of its batch may need.
set(UNITY_AFTER_EACH_FILE "#undef TORCH_ASSERT_NO_OPERATORS\n#undef TORCH_ASSERT_ONLY_METHOD_OPERATORS\n")

# Moves the library's files that match one of the patterns into a new part.
function(make_part library name)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "LEVEL" "MATCHING;HEADERS")
  list(JOIN arg_MATCHING "|" pattern)
  cxx_sources_of(${library} sources rest)
  set(chosen "")
  foreach(source IN LISTS sources)
    file(RELATIVE_PATH path "${CMAKE_SOURCE_DIR}" "${source}")
    if(path MATCHES "${pattern}")
      list(APPEND chosen "${source}")
    else()
      list(APPEND rest "${source}")
    endif()
  endforeach()
  if(NOT chosen)
    return()
  endif()
  set_property(TARGET ${library} PROPERTY SOURCES ${rest})

  set(part ${library}_${name})
  if(TARGET ${part})
    target_sources(${part} PRIVATE ${chosen})
    return()
  endif()
  add_library(${part} OBJECT ${chosen})
  foreach(property COMPILE_DEFINITIONS COMPILE_FLAGS COMPILE_OPTIONS CXX_STANDARD INCLUDE_DIRECTORIES
                   LINK_LIBRARIES)
    get_property(value TARGET ${library} PROPERTY ${property})
    set_property(TARGET ${part} PROPERTY ${property} ${value})
  endforeach()
  get_property(generators TARGET ${library} PROPERTY MANUALLY_ADDED_DEPENDENCIES)
  add_dependencies(${part} ${generators} ATEN_CPU_FILES_GEN_TARGET generate-torch-sources)
  set_property(TARGET ${part} PROPERTY POSITION_INDEPENDENT_CODE ON)
  if(arg_LEVEL AND CAN_LOWER_LEVEL)
    target_compile_options(${part} PRIVATE ${arg_LEVEL})
  endif()
  if(arg_HEADERS AND NOT CMAKE_CXX_COMPILER_ID MATCHES "Fujitsu") # CMake would pass -Xclang.
    list(TRANSFORM arg_HEADERS REPLACE "(.+)" "<\\1>")
    target_precompile_headers(${part} PRIVATE ${arg_HEADERS})
  endif()
endfunction()

# Compiles the parts in batches, and links them into the library in the order given.
function(link_parts library)
  foreach(name IN LISTS ARGN)
    set(part ${library}_${name})
    if(NOT TARGET ${part})
      continue()
    endif()
    get_target_property(sources ${part} SOURCES)
    foreach(source IN LISTS sources)
      get_property(definitions SOURCE "${source}" PROPERTY COMPILE_DEFINITIONS)
      list(FILTER definitions EXCLUDE REGEX "^TORCH_ASSERT_")
      set_property(SOURCE "${source}" PROPERTY COMPILE_DEFINITIONS ${definitions})
      own_flags_of(${part} "${source}" flags)
      if(flags OR source MATCHES "${WITHOUT_HEADERS}")
        set_property(SOURCE "${source}" PROPERTY SKIP_PRECOMPILE_HEADERS ON)
      endif()
    endforeach()
    compile_in_batches(${part})
    target_sources(${library} PRIVATE "$<TARGET_OBJECTS:${part}>")
  endforeach()
endfunction()

# The parts start in the order in which they are made. The kernels need no header to be ready.
function(divide_torch_cpu)
  if(USE_PYTORCH_QNNPACK) # The batches were not tried with its headers.
    set(UNITY_ALONE "/quantized/cpu/[^/]*$")
  endif()
  set(vector_kinds VSX ZVECTOR SVE256 AVX2 AVX512)
  foreach(kind ${vector_kinds} DEFAULT)
    make_part(torch_cpu ${kind} MATCHING "[.]cpp[.]${kind}[.]cpp$")
  endforeach()
  # With the AVX2 copies, or on an A64FX, the baseline's are a last resort.
  if(TARGET torch_cpu_AVX2 OR CPU_CAPABILITY_FLAGS MATCHES "sve-vector-bits=512")
    lower_level(torch_cpu_DEFAULT "." -O1)
  endif()
  make_part(torch_cpu hot MATCHING ${HOT_FILES} HEADERS ${OPERATOR_HEADERS})
  # TorchScript tries overloads in the order of their registration, and ATen's must come first.
  make_part(torch_cpu schemas MATCHING "/RegisterSchema" LEVEL -Og)
  make_part(torch_cpu cold MATCHING ${COLD_FILES} LEVEL -Og HEADERS ${OPERATOR_HEADERS} ${JIT_HEADERS})
  make_part(torch_cpu warm MATCHING ${WARM_FILES} LEVEL -O1 HEADERS ${OPERATOR_HEADERS} ${JIT_HEADERS})
  make_part(torch_cpu hot MATCHING "." HEADERS ${OPERATOR_HEADERS})
  link_parts(torch_cpu hot schemas warm DEFAULT cold ${vector_kinds})
endfunction()

function(divide_torch_python)
  make_part(torch_python hot MATCHING ${HOT_BINDINGS} HEADERS ${BINDING_HEADERS})
  make_part(torch_python cold MATCHING "." LEVEL -Og HEADERS ${BINDING_HEADERS})
  link_parts(torch_python hot cold)
endfunction()

# These export to ONNX, or run once during the build.
function(batch_other_libraries)
  # Some of Protobuf's files leave its macros defined, which the next file would refuse.
  set(UNITY_AFTER_EACH_FILE "#ifdef PROTOBUF_NAMESPACE\n#include <google/protobuf/port_undef.inc>\n#endif\n")
  foreach(target onnx libprotobuf libprotoc)
    if(TARGET ${target})
      get_target_property(is_installed ${target} IMPORTED)
      if(NOT is_installed)
        lower_level(${target} "." -Og)
        compile_in_batches(${target})
      endif()
    endif()
  endforeach()
  foreach(target c10 gloo kineto_base)
    compile_in_batches(${target})
  endforeach()
  # It runs models on Android, and setup.py does not install it.
  if(TARGET nnapi_backend)
    set_property(TARGET nnapi_backend PROPERTY EXCLUDE_FROM_ALL ON)
  endif()
endfunction()
