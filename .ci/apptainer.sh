# Source this to put conda-forge's Apptainer on the path, since Debian 12 has no package. Needs micromamba.

apptainer_home=${SCIPROCTOR_CI_APPTAINER:-/var/tmp/sciproctor-apptainer}
export PATH=$PATH:$apptainer_home/bin

command -v apptainer >/dev/null ||
    micromamba create --quiet --yes --prefix "$apptainer_home" --channel conda-forge apptainer=1.4
