#!/bin/sh
# A web server that only its own host can reach, used from any other member of the grid.
#   there:  examples/tunnel.sh serve FOLDER
#   here:   examples/tunnel.sh fetch FILE
set -eu

case ${1-} in
serve)
    python3 -m http.server --bind 127.0.0.1 --directory "$2" 8000 >&2 &
    trap 'kill $!' EXIT
    gridnet expose files 8000
    ;;
fetch)
    gridnet forward 9000 files:8000 >&2 &
    trap 'kill $!' EXIT
    curl --silent --fail --retry 5 --retry-connrefused "http://localhost:9000/$2"
    ;;
*)
    echo "usage: $0 serve FOLDER | fetch FILE" >&2
    exit 2
    ;;
esac
