// Answers pings, and UDP on every port.

define($SERVICE 10.0.0.80, $NUMBER 1);

FromDevice
    -> Classifier(12/0800)
    -> CheckIPHeader(14)
    -> kind :: IPClassifier(dst host $SERVICE and udp, dst host $SERVICE and icmp type echo);

reply :: EtherMirror -> ToDevice;
kind[0] -> CheckUDPHeader -> BPFRewriter(answer.c, SET number=$NUMBER) -> SetUDPChecksum -> reply;
kind[1] -> ICMPPingResponder -> reply;
