# Compiles C++ files in unity batches, so that they share the cost of their headers.
#
# A list of unity_batch() calls fixes the groups. CMake's own batches are runs of a target's
# sources, so one new file there would shift all later batches out of the compile cache. Here a
# file that no call names is compiled alone. recipes/cxx/propose_batches.py writes such lists.
include_guard(GLOBAL)

# A developer edits one file at a time, and wants its warnings.
if("$ENV{FORGE_OPTION_UNITY}" AND NOT "$ENV{FORGE_DEVELOP}")
  set(UNITY_WANTED TRUE)
endif()

if(NOT " $ENV{CXXFLAGS} " MATCHES " -O0 " AND NOT CMAKE_CXX_COMPILER_ID MATCHES "Fujitsu")
  set(CAN_LOWER_LEVEL TRUE)
endif()

# Declares a batch. Its files are named from the folder, without their suffix. Batches start in
# the order of their declarations, so a call with one name starts a large file early.
function(unity_batch folder)
  list(TRANSFORM ARGN PREPEND "${folder}/" OUTPUT_VARIABLE members)
  list(GET members 0 name)
  set_property(GLOBAL APPEND PROPERTY UNITY_BATCHES "${name}")
  set_property(GLOBAL PROPERTY "UNITY_MEMBERS ${name}" ${members})
endfunction()

# Sets `result` to the absolute paths of a target's C++ files, and `others` to its other sources.
function(cxx_sources_of target result others)
  get_target_property(folder ${target} SOURCE_DIR)
  get_target_property(sources ${target} SOURCES)
  set(paths "")
  set(rest "")
  foreach(source IN LISTS sources)
    if(source MATCHES "[.](cpp|cc)$")
      get_filename_component(path "${source}" ABSOLUTE BASE_DIR "${folder}")
      list(APPEND paths "${path}")
    else()
      list(APPEND rest "${source}")
    endif()
  endforeach()
  list(REMOVE_DUPLICATES paths)
  set(${result} "${paths}" PARENT_SCOPE)
  set(${others} "${rest}" PARENT_SCOPE)
endfunction()

# Sets `result` to the flags that a file has beyond its target's, leaving out those for warnings.
function(own_flags_of target source result)
  set(flags "")
  foreach(property COMPILE_FLAGS COMPILE_OPTIONS COMPILE_DEFINITIONS INCLUDE_DIRECTORIES
                   SKIP_PRECOMPILE_HEADERS)
    get_property(value SOURCE "${source}" TARGET_DIRECTORY ${target} PROPERTY ${property})
    separate_arguments(words UNIX_COMMAND "${value}")
    list(APPEND flags ${words})
  endforeach()
  list(FILTER flags EXCLUDE REGEX "^-W")
  set(${result} "${flags}" PARENT_SCOPE)
endfunction()

# Compiles the target's files that match the pattern at a lower level, unless none is optimised.
function(lower_level target pattern level)
  if(NOT CAN_LOWER_LEVEL)
    return()
  endif()
  cxx_sources_of(${target} sources others)
  foreach(source IN LISTS sources)
    file(RELATIVE_PATH name "${CMAKE_SOURCE_DIR}" "${source}")
    if(name MATCHES "${pattern}")
      set_property(SOURCE "${source}" TARGET_DIRECTORY ${target}
                   APPEND_STRING PROPERTY COMPILE_FLAGS " ${level}")
    endif()
  endforeach()
endfunction()

# Replaces the target's files by the declared batches. The caller may set UNITY_BEFORE_FIRST_FILE
# and UNITY_AFTER_EACH_FILE to code for each batch, and UNITY_ALONE to a pattern of exceptions.
function(compile_in_batches target)
  if(NOT UNITY_WANTED OR NOT TARGET ${target})
    return()
  endif()
  cxx_sources_of(${target} alone others)
  foreach(source IN LISTS alone)
    file(RELATIVE_PATH member "${CMAKE_SOURCE_DIR}" "${source}")
    string(REGEX REPLACE "[.](cpp|cc)([.].*)?$" "" member "${member}")
    if(NOT UNITY_ALONE OR NOT member MATCHES "${UNITY_ALONE}")
      set("path/${member}" "${source}")
    endif()
  endforeach()

  set(units "")
  get_property(batches GLOBAL PROPERTY UNITY_BATCHES)
  foreach(batch IN LISTS batches)
    get_property(members GLOBAL PROPERTY "UNITY_MEMBERS ${batch}")
    set(files "")
    foreach(member IN LISTS members)
      list(APPEND files ${path/${member}})
    endforeach()
    if(files)
      _unit_of_batch(${target} "${batch}" "${files}" unit joined)
      list(APPEND units "${unit}")
      list(REMOVE_ITEM alone ${joined})
    endif()
  endforeach()
  set_property(TARGET ${target} PROPERTY SOURCES ${units} ${alone} ${others})
  target_compile_options(${target} PRIVATE -w) # Looking for warnings takes time, and none is read.
endfunction()

# Sets `unit` to the file to compile, and `joined` to those it covers: all with the first's flags.
function(_unit_of_batch target batch files unit joined)
  list(GET files 0 first)
  own_flags_of(${target} "${first}" shared_flags)
  set(covered "")
  set(text "${UNITY_BEFORE_FIRST_FILE}")
  foreach(file IN LISTS files)
    own_flags_of(${target} "${file}" flags)
    if(flags STREQUAL shared_flags)
      list(APPEND covered "${file}")
      string(APPEND text "#include \"${file}\"\n${UNITY_AFTER_EACH_FILE}")
    endif()
  endforeach()
  set(${joined} "${covered}" PARENT_SCOPE)
  if(covered STREQUAL first)
    set(${unit} "${first}" PARENT_SCOPE)
    return()
  endif()

  string(MAKE_C_IDENTIFIER "${batch}" name)
  set(path "${CMAKE_BINARY_DIR}/unity/${target}/${name}.cpp")
  file(CONFIGURE OUTPUT "${path}" CONTENT "${text}" @ONLY)
  foreach(property COMPILE_FLAGS COMPILE_OPTIONS COMPILE_DEFINITIONS INCLUDE_DIRECTORIES
                   SKIP_PRECOMPILE_HEADERS)
    get_property(value SOURCE "${first}" TARGET_DIRECTORY ${target} PROPERTY ${property})
    set_property(SOURCE "${path}" TARGET_DIRECTORY ${target} PROPERTY ${property} ${value})
  endforeach()
  set_property(SOURCE "${path}" TARGET_DIRECTORY ${target} PROPERTY OBJECT_DEPENDS ${covered})
  set(${unit} "${path}" PARENT_SCOPE)
endfunction()
