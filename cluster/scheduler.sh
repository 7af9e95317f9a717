#!/bin/bash
# A dask cluster with TLS, on machines that share a file system but have no batch system.
#
#     scheduler.sh FOLDER scheduler [HOST]          once, first; HOST is this machine as the others reach it
#     scheduler.sh FOLDER workers [PROCESSES]       on each machine; a process has two threads
#     scheduler.sh FOLDER segment IMAGE OUT ...     or classify, or batch
#
# FOLDER is new, and seen by all the machines. It holds the key until the scheduler stops.
set -euo pipefail
folder=$(realpath -m -- "$1") role=$2
shift 2

export DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION=True DASK_DISTRIBUTED__COMM__TLS__CA_FILE=$folder/cert.pem
for party in SCHEDULER WORKER CLIENT; do
    export "DASK_DISTRIBUTED__COMM__TLS__${party}__CERT=$folder/cert.pem"
    export "DASK_DISTRIBUTED__COMM__TLS__${party}__KEY=$folder/key.pem"
done
common=(--scheduler-file "$folder/scheduler.json" --protocol tls --no-dashboard --dashboard-address 127.0.0.1:0)

case $role in
scheduler)
    mkdir -m 700 "$folder"
    trap 'kill $(jobs -p) 2>/dev/null; wait; rm -r "$folder"' EXIT
    openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=tiledseg -days 365 \
        -keyout "$folder/key.pem" -out "$folder/cert.pem" 2>/dev/null
    dask scheduler "${common[@]}" --host "${1:-$(hostname)}" --port 0 &
    wait
    ;;
workers)
    exec dask worker "${common[@]}" --nthreads 2 --nworkers "${1:-$((($(nproc) + 1) / 2))}" "${@:2}"
    ;;
*)
    exec tiledseg "$role" "$@" --scheduler "$folder/scheduler.json"
    ;;
esac
