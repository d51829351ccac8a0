#!/usr/bin/env bash
# Builds all Java modules with Maven, and lays the library out in build/release/java/:
#   escrow/         The jars of the library and its JMS provider, and those that they need
#   classpath       Their paths, as one line
#   classpath-javax The same, with the jars of escrow-javax/ for javax.jms in place of jakarta.jms
#   escrow-xa.jar   The first class path, as a jar
#   escrow.rar      The resource adapter, for application servers
#   maven-repo/     The library, the JMS providers and the starter as a Maven repository
set -euo pipefail
# shellcheck source=tools/lib/common.sh
source "$(dirname -- "$(readlink -f -- "$0")")/../../../tools/lib/common.sh"

output=$ROOT/build/release/java
stamp=$ROOT/clients/java/target/built

inputs() {
  say "$ROOT"
  find "$ROOT"/{clients/java,tests/clients/java,protos/escrow} -name target -prune -o -type f -print0 |
    sort -z | xargs -0 sha256sum
}

lay_out_jars() {
  mkdir -p -- "$output/escrow"
  cp escrow-{client,jms}/target/dependency/*.jar "$output/escrow/"
  cp "escrow-client/target/escrow-client-$version.jar" "$output/escrow/escrow-client.jar"
  cp "escrow-jms/target/escrow-jms-$version.jar" "$output/escrow/escrow-jms.jar"
  cp "escrow-jca/target/escrow-jca-$version.rar" "$output/escrow.rar"
  printf '%s\n' "$output"/escrow/*.jar | paste -s -d : >"$output/classpath"
  mkdir -p -- "$output/escrow-javax"
  cp escrow-jms-javax/target/{dependency/*.jar,"escrow-jms-javax-$version.jar"} "$output/escrow-javax/"
  printf '%s\n' "$output"/escrow{,-javax}/*.jar | grep -v '/escrow/[^/]*jms[^/]*$' |
    paste -s -d : >"$output/classpath-javax"
  (cd "$output" && say 'Class-Path: ' && printf ' %s \n' escrow/*.jar) >target/manifest
  jar --create --file "$output/escrow-xa.jar" --manifest target/manifest
}

# publish ARTIFACT MODULE
publish() {
  local folder=$output/maven-repo/escrow/$1/$version file
  mkdir -p -- "$folder"
  cp "$2/pom.xml" "$folder/$1-$version.pom"
  find "$2/target" -maxdepth 1 -name "$1-$version*.[jr]ar" -exec cp -t "$folder" {} +
  for file in "$folder"/*; do sha1sum <"$file" | cut -d ' ' -f 1 >"$file.sha1"; done
}

cd "$ROOT/clients/java"
wanted=$(inputs | sha256sum)
[[ ! -f $output/classpath || $wanted != "$(cat "$stamp" 2>/dev/null)" ]] || exit 0

require_maven
say "Building the Java library."
offline=()
$may_install || offline=(--offline)
# Maven would leave the jars of earlier versions there.
rm -rf -- "$stamp" "$output" ./*/target/dependency target/tests/dependency
mvn --batch-mode --quiet --strict-checksums "${offline[@]}" -DskipTests package

version=$(sed -n 's|^  <version>\(.*\)</version>|\1|p' pom.xml)
lay_out_jars
publish escrow-parent .
for module in escrow-*/; do publish "${module%/}" "$module"; done
say "$wanted" >"$stamp"
