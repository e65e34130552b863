apiVersion: v2
name: opwell
description: A pool of Opwell daemons that clients spread their calls over.
version: 0.1.0
appVersion: 0.1.0
