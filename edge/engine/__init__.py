"""Engine directories and the back ends that run them: TensorRT on a GPU, OpenVINO on a CPU."""
