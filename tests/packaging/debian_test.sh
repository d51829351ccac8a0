#!/usr/bin/env bash
# Makes the .deb files, and has dpkg install, upgrade and purge them in a root of their own.
# shellcheck source=tests/packaging/lib.sh
source "$(dirname -- "$0")/lib.sh"

system=$work/system
# That root has no other packages. The programs use this machine's libraries.
in_system() {
  PATH=$PATH:/usr/sbin:/sbin fakeroot dpkg --root="$system" --log="$work/dpkg.log" \
    --force-script-chrootless --force-depends "$@" 2> >(grep -E 'error|escrow\.(conf|toml)' >&2)
}
depends() { dpkg-deb --field packages/"$1"_*.deb Depends; }

cpack --config "$build/CPackConfig.cmake" -B packages
expect_text "$(depends escrow-broker)" libgrpc++ libleveldb systemd-sysusers
expect_text "$(depends escrow-tools)" libgrpc++ libpq
expect_text "$(depends libescrow-dev)" "libescrow-xa (= $version)" libgrpc++-dev

mkdir -p "$system"/{etc,var/lib/dpkg/{info,updates}}
touch "$system/var/lib/dpkg/status"
in_system --install packages/*.deb
config=$system/etc/escrow/escrow.toml
unit=$system/usr/lib/systemd/system/escrow-broker.service
enabled=$system/etc/systemd/system/multi-user.target.wants/escrow-broker.service
expect_text "$(<"$system/etc/passwd")" escrow:x: :/var/lib/escrow:/usr/sbin/nologin
expect_text "$(grep '^data-dir' "$config")" '"/var/lib/escrow"'
expect_files "$system/usr/share/zsh/vendor-completions/_escrowctl"
[[ -L $enabled ]] || fail "the unit is not enabled"

# systemd checks that the programs exist, so this copy of the unit names them where they are.
sed "s|=escrow-broker |=$system/usr/bin/escrow-broker |" "$unit" >escrow-broker.service
expect_none "complaint about the unit" \
  "$(systemd-analyze verify --recursive-errors=no ./escrow-broker.service 2>&1 || echo refused)"
systemd-analyze security --offline=yes --threshold=20 "$unit" | tail -n 1

"$system/usr/bin/escrow-broker" --config "$config" --check-config
start_broker "$system/usr/bin/escrow-broker" --config "$config"
configure service found "-DCMAKE_PREFIX_PATH=$system/usr" -DOWN_GRPC=ON
compile found
expect_service_works found
expect_manager_works "$system/usr"

# An operator's changes outlive an upgrade, and the data outlives everything.
mkdir -p "$system/var/lib/escrow"
echo owed >"$system/var/lib/escrow/segment"
echo '# mine' >>"$config"
rm "$enabled"
in_system --install packages/escrow-broker_*.deb
[[ ! -L $enabled ]] || fail "an upgrade enabled the unit again"
in_system --remove escrow-broker
expect_text "$(<"$config")" '# mine'
expect_text "$(in_system --purge escrow-broker)" "data is kept in /var/lib/escrow"
[[ ! -e $config && ! -e $unit ]] || fail "a purge left the configuration or the unit"
expect_files "$system/var/lib/escrow/segment"
