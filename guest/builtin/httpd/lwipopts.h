/* lwIP without threads: TCP over IPv4, for one web server. */
#pragma once

#define NO_SYS 1
#define SYS_LIGHTWEIGHT_PROT 0
#define LWIP_NETCONN 0
#define LWIP_SOCKET 0
#define LWIP_UDP 0
#define LWIP_STATS 0
#define IP_REASSEMBLY 0
#define IP_FRAG 0

#define MEM_ALIGNMENT 8
#define MEM_SIZE (192 << 10)
#define MEMP_NUM_TCP_PCB 256
#define MEMP_NUM_TCP_SEG 512
#define MEMP_NUM_PBUF 512
#define PBUF_POOL_SIZE 64
#define TCP_MSS 1460
#define TCP_WND (4 * TCP_MSS)
#define TCP_SND_BUF (4 * TCP_MSS)
#define TCP_SND_QUEUELEN 32

#define HTTPD_FSDATA_FILE "pages.h"
#define LWIP_HTTPD_CUSTOM_FILES 1
#define LWIP_HTTPD_SUPPORT_11_KEEPALIVE 1
#define LWIP_HTTPD_DYNAMIC_HEADERS 1
