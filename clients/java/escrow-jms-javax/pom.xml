<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <parent>
    <groupId>escrow</groupId>
    <artifactId>escrow-parent</artifactId>
    <version>0.1.0</version>
  </parent>
  <artifactId>escrow-jms-javax</artifactId>
  <description>Escrow's provider of JMS 2.0 (javax.jms), derived from the sources of escrow-jms.</description>

  <properties>
    <maven.javadoc.skip>true</maven.javadoc.skip>
  </properties>

  <dependencies>
    <dependency>
      <groupId>escrow</groupId>
      <artifactId>escrow-client</artifactId>
      <version>${project.version}</version>
    </dependency>
    <dependency>
      <groupId>jakarta.jms</groupId>
      <artifactId>jakarta.jms-api</artifactId>
      <version>2.0.3</version>
    </dependency>
  </dependencies>

  <build>
    <sourceDirectory>${project.build.directory}/derived-sources</sourceDirectory>
    <plugins>
      <plugin>
        <artifactId>maven-antrun-plugin</artifactId>
        <version>3.1.0</version>
        <executions>
          <execution>
            <phase>generate-sources</phase>
            <goals><goal>run</goal></goals>
            <configuration>
              <target>
                <delete dir="${project.build.sourceDirectory}"/>
                <copy todir="${project.build.sourceDirectory}" encoding="UTF-8" preservelastmodified="true">
                  <fileset dir="${project.basedir}/../escrow-jms/src/main/java"/>
                  <filterchain><replacestring from="jakarta.jms" to="javax.jms"/></filterchain>
                </copy>
              </target>
            </configuration>
          </execution>
        </executions>
      </plugin>
      <plugin>
        <artifactId>maven-dependency-plugin</artifactId>
        <executions>
          <execution>
            <phase>package</phase>
            <goals><goal>copy-dependencies</goal></goals>
            <configuration><includeGroupIds>jakarta.jms</includeGroupIds></configuration>
          </execution>
        </executions>
      </plugin>
      <plugin>
        <artifactId>maven-jar-plugin</artifactId>
        <configuration>
          <archive>
            <manifest><addDefaultImplementationEntries>true</addDefaultImplementationEntries></manifest>
          </archive>
        </configuration>
      </plugin>
    </plugins>
  </build>
</project>
