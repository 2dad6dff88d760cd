// A learning switch between devices 0 and 1. It has no spanning tree, so keep it out of loops.

define($FORGET_AFTER 5min);

bridge :: EtherSwitch(TIMEOUT $FORGET_AFTER);

FromDevice(0) -> [0] bridge [0] -> Queue -> ToDevice(0);
FromDevice(1) -> [1] bridge [1] -> Queue -> ToDevice(1);
