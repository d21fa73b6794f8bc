apiVersion: v2
name: portdrift
description: Finds where declared hostPorts, real sockets and NAT forwards disagree on each node
type: application
version: 0.1.0
appVersion: "0.1.0"
keywords: [hostport, networking, troubleshooting]
annotations:
  artifacthub.io/license: Apache-2.0
