// The least that a pipeline can do: print each frame that comes in, and drop it.

FromDevice(0) -> Print(frame) -> Discard;
