// Device 0 is inside, and device 1 is outside.
FromDevice(0) -> nat :: BPFClassifier(../nat.c) -> ToDevice(1);
FromDevice(1) -> [1] nat [1] -> ToDevice(0);
