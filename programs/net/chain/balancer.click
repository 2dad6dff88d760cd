// Device 0 faces the firewall, and 1 and 2 each a server. The servers share the service's address,
// so a packet needs only a new Ethernet header. $CLIENT is the next hop on the way back.

define($SERVICE 10.0.0.80, $CLIENT 02:00:00:00:00:01);
define($FIRST 02:00:00:00:01:01, $SECOND 02:00:00:00:01:02);

back :: ToDevice(0);

FromDevice(0) -> kind :: Classifier(12/0800, 12/0806 20/0001);
kind[0] -> balance :: BPFClassifier(ID 1, FILE ../round_robin.c);
kind[1] -> ARPResponder($SERVICE $MAC0) -> back;

balance[0] -> Strip(14) -> EtherEncap(0x0800, $MAC1, $FIRST) -> ToDevice(1);
balance[1] -> Strip(14) -> EtherEncap(0x0800, $MAC2, $SECOND) -> ToDevice(2);

FromDevice(1), FromDevice(2) -> Strip(14) -> EtherEncap(0x0800, $MAC0, $CLIENT) -> back;
