// An IP router between devices 0 to 3. It speaks ARP, answers pings, reports errors by ICMP and
// fragments what is too long. For a default gateway, change the last route to one such as
// "0.0.0.0/0 10.0.0.254 0".

define($IP0 10.0.0.1/24, $IP1 10.0.1.1/24, $IP2 10.0.2.1/24, $IP3 10.0.3.1/24, $MTU 1500);

AddressInfo(a $IP0 $MAC0, b $IP1 $MAC1, c $IP2 $MAC2, d $IP3 $MAC3);

// Its input takes the IP packets that are to leave by this device. Output 0 gives those that came
// in, and output 1 the errors about those that could not leave.
elementclass Interface { $device, $self |
    kind :: Classifier(12/0800, 12/0806 20/0001, 12/0806 20/0002);
    hop :: IPOutputCombo($device, $self:ip, $MTU);
    cut :: IPFragmenter($MTU);
    arp :: ARPQuerier($self:ipnet, $self:eth);
    wire :: Queue(256) -> ToDevice($device);

    FromDevice($device) -> kind;
    kind[0] -> Paint($device) -> Strip(14) -> output;
    kind[1] -> ARPResponder($self:ip $self:eth) -> wire;
    kind[2] -> [1] arp;

    input -> hop -> arp -> wire;
    hop[1] -> ICMPError($self:ip, redirect, host) -> [1] output;
    hop[2] -> ICMPError($self:ip, parameterproblem) -> [1] output;
    hop[3] -> ICMPError($self:ip, timeexceeded) -> [1] output;
    hop[4] -> cut -> arp;
    cut[1] -> ICMPError($self:ip, unreachable, needfrag, PMTU $MTU) -> [1] output;
}

port0 :: Interface(0, a);
port1 :: Interface(1, b);
port2 :: Interface(2, c);
port3 :: Interface(3, d);

routes :: LinearIPLookup(
    a:ipnet 0, b:ipnet 1, c:ipnet 2, d:ipnet 3,
    a:ip 4, b:ip 4, c:ip 4, d:ip 4,
    a:bcast 5, b:bcast 5, c:bcast 5, d:bcast 5, 224.0.0.0/3 5,
    0.0.0.0/0 6);

// The router's own packets came from no device, so they must not cause a redirect.
own :: Paint(255) -> routes;

port0, port1, port2, port3
    -> check :: CheckIPHeader(INTERFACES a:ipnet b:ipnet c:ipnet d:ipnet)
    -> routes;
port0[1], port1[1], port2[1], port3[1] -> own;

routes[0, 1, 2, 3] => port0, port1, port2, port3;
routes[4] -> IPReassembler -> ping :: ICMPPingResponder -> own;
ping[1] -> IPClassifier(udp) -> ICMPError(a:ip, unreachable, port) -> own;
routes[5] -> Discard;
routes[6] -> ICMPError(a:ip, unreachable, net) -> own;
