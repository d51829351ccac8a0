<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <parent>
    <groupId>escrow</groupId>
    <artifactId>escrow-parent</artifactId>
    <version>0.1.0</version>
  </parent>
  <artifactId>escrow-jca</artifactId>
  <description>Escrow's resource adapter for Jakarta EE servers, as a jar and as a .rar.</description>

  <dependencies>
    <dependency>
      <groupId>escrow</groupId>
      <artifactId>escrow-jms</artifactId>
      <version>${project.version}</version>
    </dependency>
    <dependency>
      <groupId>jakarta.resource</groupId>
      <artifactId>jakarta.resource-api</artifactId>
      <version>2.1.0</version>
      <scope>provided</scope>
    </dependency>
  </dependencies>

  <build>
    <plugins>
      <plugin>
        <artifactId>maven-assembly-plugin</artifactId>
        <version>3.7.1</version>
        <executions>
          <execution>
            <phase>package</phase>
            <goals><goal>single</goal></goals>
            <configuration>
              <descriptors><descriptor>src/main/assembly.xml</descriptor></descriptors>
              <appendAssemblyId>false</appendAssemblyId>
              <recompressZippedFiles>false</recompressZippedFiles>
            </configuration>
          </execution>
        </executions>
      </plugin>
    </plugins>
  </build>
</project>
