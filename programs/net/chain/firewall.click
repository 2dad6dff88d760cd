// Device 0 faces the clients, 1 the balancer, and 2 the operator's network.

define($BLOCKED 23, $OPERATED 10.9.0.2);

FromDevice(0)
    -> filter :: BPFFilter(ID 1, FILE ../port_filter.c, SET blocked_port=$BLOCKED)
    -> ToDevice(1);
FromDevice(1) -> ToDevice(0);

FromDevice(2) -> kind :: Classifier(12/0800, 12/0806 20/0001);
kind[0] -> CheckIPHeader(14) -> IPFilter(allow udp dst port 4444) -> Control;
kind[1] -> ARPResponder($OPERATED $MAC2) -> ToDevice(2);
