apiVersion: v2
name: portdrift
description: Finds where declared hostPorts, real sockets and NAT forwards disagree on each node
type: application
version: 0.2.0
appVersion: "0.2.0"
keywords: [hostport, networking, troubleshooting]
annotations:
  artifacthub.io/license: Apache-2.0
