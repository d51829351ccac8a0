<?xml version="1.0" encoding="UTF-8"?>
<!-- The .rar: the descriptor, the adapter and what it needs, without the APIs that a server has. -->
<assembly xmlns="http://maven.apache.org/ASSEMBLY/2.2.0">
  <id>rar</id>
  <formats><format>rar</format></formats>
  <includeBaseDirectory>false</includeBaseDirectory>
  <fileSets>
    <fileSet>
      <directory>src/main/rar</directory>
      <outputDirectory>.</outputDirectory>
    </fileSet>
  </fileSets>
  <dependencySets>
    <dependencySet>
      <excludes><exclude>jakarta.jms:*</exclude></excludes>
    </dependencySet>
  </dependencySets>
</assembly>
