apiVersion: v2
name: shaderfarm
description: Fuzzing and reduction farm for GPU drivers and shader compilers
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
