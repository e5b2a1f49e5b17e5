# Compiles the preprocessing kernel to one fat binary, which pycuda loads at run time.
# Nothing links against CUDA, so the same package installs on a machine with no GPU.
cmake_minimum_required(VERSION 3.18)
project(segdepth_edge LANGUAGES NONE)

find_program(NVCC nvcc HINTS ENV CUDA_HOME ENV CUDA_PATH PATHS /usr/local/cuda PATH_SUFFIXES bin)
set(source ${PROJECT_SOURCE_DIR}/edge/imaging/preprocess)
# A toolkit that rejects the system's compiler must not stop the rest from being installed.
execute_process(
  COMMAND ${NVCC} --ptx -std=c++17 ${source}.cu -o ${PROJECT_BINARY_DIR}/trial.ptx
  RESULT_VARIABLE failure)
if(failure)
  message(WARNING "No working nvcc was found, so frames will be preprocessed on the CPU")
  return()
endif()

# Turing, Ampere, Orin, Ada, Hopper, Thor and Blackwell, as far as this nvcc knows them.
# Turing's PTX serves any GPU that comes later.
execute_process(COMMAND ${NVCC} --list-gpu-code OUTPUT_VARIABLE known)
set(targets -gencode=arch=compute_75,code=compute_75)
foreach(sm 75 80 86 87 89 90 100 110 120)
  if(known MATCHES "sm_${sm}")
    list(APPEND targets -gencode=arch=compute_${sm},code=sm_${sm})
  endif()
endforeach()

add_custom_command(
  OUTPUT preprocess.fatbin
  COMMAND ${NVCC} --fatbin -O3 -std=c++17 ${targets} ${source}.cu -o preprocess.fatbin
  DEPENDS ${source}.cu ${source}.h
  VERBATIM)
add_custom_target(kernel ALL DEPENDS preprocess.fatbin)
install(FILES ${PROJECT_BINARY_DIR}/preprocess.fatbin DESTINATION edge/imaging)
