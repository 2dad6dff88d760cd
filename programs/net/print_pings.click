// Prints a line for each ping that reaches device 0. It answers none.

FromDevice(0)
    -> Classifier(12/0800)
    -> CheckIPHeader(OFFSET 14)
    -> IPClassifier(icmp type echo)
    -> IPPrint(ping)
    -> Discard;
