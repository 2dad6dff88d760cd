"""The words of IPFilter's language. None comes from the host, so rules mean the same anywhere."""

from unibpf.net.rules.conditions import Field

ICMP, TCP, UDP, DCCP = 1, 6, 17, 33
TCP_OR_UDP, ANY_TRANSPORT = 256, 257

PROTOCOLS = {
    "icmp": ICMP,
    "igmp": 2,
    "ipip": 4,
    "tcp": TCP,
    "udp": UDP,
    "dccp": DCCP,
    "rsvp": 46,
    "gre": 47,
    "esp": 50,
    "ah": 51,
    "ospf": 89,
    "pim": 103,
    "payload": 108,
    "vrrp": 112,
    "sctp": 132,
    "udplite": 136,
    "tcpudp": TCP_OR_UDP,
    "transp": ANY_TRANSPORT,
}
PORTS = {
    "echo": 7,
    "discard": 9,
    "daytime": 13,
    "chargen": 19,
    "ftp-data": 20,
    "ftp": 21,
    "ssh": 22,
    "telnet": 23,
    "smtp": 25,
    "whois": 43,
    "dns": 53,
    "domain": 53,
    "bootps": 67,
    "bootpc": 68,
    "tftp": 69,
    "finger": 79,
    "http": 80,
    "www": 80,
    "kerberos": 88,
    "pop3": 110,
    "sunrpc": 111,
    "auth": 113,
    "nntp": 119,
    "ntp": 123,
    "netbios-ns": 137,
    "netbios-dgm": 138,
    "netbios-ssn": 139,
    "imap": 143,
    "snmp": 161,
    "snmp-trap": 162,
    "bgp": 179,
    "irc": 194,
    "imap3": 220,
    "ldap": 389,
    "https": 443,
    "microsoft-ds": 445,
    "isakmp": 500,
    "syslog": 514,
    "rip": 520,
    "route": 520,
    "submission": 587,
    "ldaps": 636,
    "rsync": 873,
    "imaps": 993,
    "pop3s": 995,
    "openvpn": 1194,
    "pptp": 1723,
    "nfs": 2049,
    "mysql": 3306,
    "sip": 5060,
    "mdns": 5353,
    "postgresql": 5432,
}
TCP_FLAGS = {"fin": 1, "syn": 2, "rst": 4, "psh": 8, "ack": 16, "urg": 32}
ICMP_TYPES = {
    "echo-reply": 0,
    "unreachable": 3,
    "sourcequench": 4,
    "redirect": 5,
    "echo": 8,
    "routeradvert": 9,
    "routersolicit": 10,
    "timeexceeded": 11,
    "parameterproblem": 12,
    "timestamp": 13,
    "timestamp-reply": 14,
    "inforeq": 15,
    "inforeq-reply": 16,
    "maskreq": 17,
    "maskreq-reply": 18,
}
VALUES = {"proto": PROTOCOLS, "port": PORTS, "opt": TCP_FLAGS, "type": ICMP_TYPES}
"""The names that each subject takes for numbers."""

FIELDS = {
    "vers": Field(0, 1, 0xF0),
    "hl": Field(0, 1, 0x0F),
    "tos": Field(1, 1, 0xFF),
    "dscp": Field(1, 1, 0xFC),
    "ect": Field(1, 1, 0x03),
    "len": Field(2, 2, 0xFFFF),
    "id": Field(4, 2, 0xFFFF),
    "ttl": Field(8, 1, 0xFF),
    "proto": Field(9, 1, 0xFF),
    "type": Field(0, 1, 0xFF, transport=True),
    "opt": Field(13, 1, 0xFF, transport=True),
    "win": Field(14, 2, 0xFFFF, transport=True),
}
OWNERS = {"port": (TCP_OR_UDP, TCP, UDP, DCCP), "type": (ICMP,), "opt": (TCP,), "win": (TCP,)}
"""The protocols that have a subject. The first is meant if none is named."""

SUBJECTS = (*FIELDS, "host", "net", "port", "frag", "unfrag", "ce")
QUALIFIERS = (*SUBJECTS, *PROTOCOLS, "src", "dst", "dest", "ether")
