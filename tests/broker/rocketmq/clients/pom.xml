<?xml version="1.0" encoding="UTF-8"?>
<!-- Each module is one class path. Maven only fetches them, and CMake compiles the programs. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>escrow.tests</groupId>
  <artifactId>rocketmq-clients</artifactId>
  <version>0</version>
  <packaging>pom</packaging>

  <modules>
    <module>classic/pom-4.xml</module>
    <module>classic/pom-5.xml</module>
    <module>grpc-java</module>
    <module>spring</module>
  </modules>

  <build>
    <plugins>
      <plugin>
        <artifactId>maven-dependency-plugin</artifactId>
        <version>3.8.1</version>
        <configuration>
          <includeScope>runtime</includeScope>
          <outputDirectory>${jars}/${project.artifactId}</outputDirectory>
        </configuration>
      </plugin>
    </plugins>
  </build>
</project>
