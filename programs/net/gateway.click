// A firewall and NAT gateway between a private network on device 0 and an uplink on device 1.
//
//     unibpf net run programs/net/gateway.click PUBLIC=203.0.113.5 UPSTREAM=203.0.113.1
//
// Hosts inside reach the outside over TCP and UDP, and with pings. From the outside come only their
// answers, and ICMP errors about their packets. The gateway itself answers pings from inside.

define($PRIVATE 10.0.0.1, $NETWORK 10.0.0.0/24, $PUBLIC 192.0.2.1, $UPSTREAM 192.0.2.254);

AddressInfo(private $PRIVATE $NETWORK $MAC0, public $PUBLIC $MAC1);

// A device with ARP. It takes IP packets that are annotated with their next hop, and gives the
// sound ones that were sent to it.
elementclass Link {
    $device, $address |
    send :: Queue -> ToDevice($device);
    input -> resolve :: ARPQuerier($address) -> send;

    FromDevice($device) -> kind :: Classifier(12/0800, 12/0806 20/0001, 12/0806 20/0002);
    kind[0] -> DropBroadcasts -> Strip(14) -> CheckIPHeader -> output;
    kind[1] -> ARPResponder($address) -> send;
    kind[2] -> [1] resolve;
}

inside :: Link(0, private);
outside :: Link(1, public);

// In both rewriters, input and output 0 lead out, and 1 lead in.
IPRewriterPatterns(hide public 1024-65535 - -);
flows :: IPRewriter(pattern hide 0 1, drop);
pings :: ICMPPingRewriter(pattern hide 0 1, drop);
errors :: ICMPRewriter(flows pings);

// The way out. A later fragment has no ports to translate, so packets are made whole first.
inside
    -> IPFilter(drop dst host public, allow src net private)
    -> IPReassembler
    -> leaving :: IPClassifier(dst host private and icmp type echo,
                               dst net private,
                               tcp or udp,
                               icmp type echo);
leaving[0] -> ICMPPingResponder -> inside;
leaving[1] -> Discard;
leaving[2], leaving[3] -> hop :: DecIPTTL -> protocol :: IPClassifier(icmp, -) => pings, flows;
hop[1] -> ICMPError(private, timeexceeded) -> inside;
flows[0], pings[0] -> SetIPAddress($UPSTREAM) -> IPFragmenter(1500) -> outside;

// The way in.
outside
    -> IPFilter(drop src net private, allow dst host public)
    -> IPReassembler
    -> arriving :: IPClassifier(tcp or udp, icmp type echo-reply, icmp);
arriving => [1] flows, [1] pings, errors;
flows[1], pings[1], errors -> DecIPTTL -> IPFragmenter(1500) -> inside;
