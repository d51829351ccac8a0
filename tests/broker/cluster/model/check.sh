#!/usr/bin/env bash
# Searches every state of replication.pml with Spin.
#
# Usage: check.sh [--etcd-fails] NODES MIN_IN_SYNC EPOCHS RESTARTS [RULE]
#   Without RULE, no assertion may fail. With it, that rule is taken out and one has to.
set -euo pipefail

model=$(dirname -- "$(readlink -f -- "$0")")/replication.pml
etcd_fails=
if [[ $1 == --etcd-fails ]]; then etcd_fails=-DETCD_FAILS && shift; fi
rule=${5:-}
work=$(mktemp -d)
trap 'rm -rf -- "$work"' EXIT
cd "$work"

spin -a "-DNODES=$1" "-DMIN_IN_SYNC=$2" "-DEPOCHS=$3" "-DRESTARTS=$4" \
  ${etcd_fails:+"$etcd_fails"} ${rule:+"-DNO_$rule"} "$model"
# A search that ends at the first failure is over before an optimizer would be.
if [[ -n $rule ]]; then level=0; else level=1; fi
cc "-O$level" -w -DSAFETY -DNOREDUCE -DNOFAIR -DMEMLIM=1024 -o pan pan.c
# -E: with its bounds used up, the model may come to a halt.
./pan -E -n -w22 | tee report

if [[ -n $rule ]]; then
  grep -q 'assertion violated.*confirmed' report
else
  grep -q 'errors: 0$' report && ! grep -qiE 'not completed|too small|MEMLIM' report
fi
