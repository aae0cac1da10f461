cmake_minimum_required(VERSION 3.20)
project(huberfit LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64" AND NOT CMAKE_OSX_ARCHITECTURES MATCHES "arm64")
  set(all_levels baseline avx2 avx512)
else()
  set(all_levels baseline)
endif()
set(HUBERFIT_LEVELS "${all_levels}" CACHE STRING "Instruction sets to build, one module each")
option(HUBERFIT_WERROR "Treat compiler warnings as errors" OFF)
option(HUBERFIT_SANITIZE "Build with AddressSanitizer and UBSan" OFF)
option(HUBERFIT_UNITY "Compile the core as one unit: faster from scratch, slower after an edit" ON)

set(flags_avx2 -march=x86-64-v3)
# g++ 12 reports its own AVX-512 intrinsics as uninitialised.
set(flags_avx512 -march=x86-64-v4 $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized -Wno-uninitialized>)

find_package(Python 3.14 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 CONFIG REQUIRED)
find_package(Threads REQUIRED)
# find_package misses the cmeel-eigen build requirement and would take a system copy instead.
find_path(EIGEN_INCLUDE_DIR Eigen/Core PATH_SUFFIXES cmeel.prefix/include/eigen3
          NO_CMAKE_SYSTEM_PATH REQUIRED)

Python_add_library(_cpu MODULE WITH_SOABI cpp/cpu.cpp)
install(TARGETS _cpu DESTINATION huberfit/_core)

file(GLOB bindings CONFIGURE_DEPENDS cpp/bindings/*.cpp)
file(GLOB_RECURSE core CONFIGURE_DEPENDS cpp/*.cpp)
list(REMOVE_ITEM core ${bindings} ${PROJECT_SOURCE_DIR}/cpp/cpu.cpp)

if(HUBERFIT_SANITIZE)
  set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all)
  add_compile_options(${sanitizers} -O1 -g1 -UNDEBUG)
  add_link_options(${sanitizers})
endif()
# -fopenmp-simd honours `omp simd` and links no OpenMP runtime. Clang would warn of each such loop
# that it leaves scalar.
add_compile_options(-fopenmp-simd -fno-math-errno -fno-trapping-math -Wall -Wextra
                    $<$<CXX_COMPILER_ID:Clang,AppleClang>:-Wno-pass-failed>
                    $<$<BOOL:${HUBERFIT_WERROR}>:-Werror>)
add_compile_definitions(EIGEN_DONT_PARALLELIZE)
include_directories(cpp)
include_directories(SYSTEM ${EIGEN_INCLUDE_DIR})
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_UNITY_BUILD ${HUBERFIT_UNITY})
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)

# Each level is its own module: linked into one, they would share Eigen's inline functions.
foreach(level IN LISTS HUBERFIT_LEVELS)
  add_library(core_${level} OBJECT ${core})
  add_library(bindings_${level} OBJECT ${bindings})
  target_compile_options(core_${level} PRIVATE ${flags_${level}})
  target_compile_options(bindings_${level} PRIVATE ${flags_${level}} -O1)  # they only convert
  target_compile_definitions(bindings_${level} PRIVATE HUBERFIT_MODULE=_${level})
  target_link_libraries(bindings_${level} PRIVATE pybind11::module)

  # The linker keeps the first copy of an inline function, so the fully optimised core goes first.
  pybind11_add_module(_${level} NO_EXTRAS $<TARGET_OBJECTS:core_${level}>
                      $<TARGET_OBJECTS:bindings_${level}>)
  target_link_libraries(_${level} PRIVATE Threads::Threads)
  install(TARGETS _${level} DESTINATION huberfit/_core)
endforeach()
