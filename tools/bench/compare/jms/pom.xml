<?xml version="1.0" encoding="UTF-8"?>
<!-- Artemis's broker and client. Maven only fetches them, for tools/compare-jms.sh. Each has a
     profile, since the broker brings a client for javax.jms whose classes have the same names. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>escrow.bench</groupId>
  <artifactId>artemis</artifactId>
  <version>0</version>
  <packaging>pom</packaging>

  <properties>
    <artemis.version>2.53.0</artemis.version>
  </properties>

  <profiles>
    <profile>
      <id>broker</id>
      <dependencies>
        <dependency>
          <groupId>org.apache.artemis</groupId>
          <artifactId>artemis-cli</artifactId>
          <version>${artemis.version}</version>
          <exclusions>
            <!-- Only its interactive shell needs this. -->
            <exclusion><groupId>org.jline</groupId><artifactId>jline-native</artifactId></exclusion>
          </exclusions>
        </dependency>
        <dependency>
          <groupId>org.slf4j</groupId>
          <artifactId>slf4j-simple</artifactId>
          <version>2.0.18</version>
        </dependency>
      </dependencies>
    </profile>
    <profile>
      <id>client</id>
      <dependencies>
        <dependency>
          <groupId>org.apache.artemis</groupId>
          <artifactId>artemis-jakarta-client</artifactId>
          <version>${artemis.version}</version>
        </dependency>
        <dependency>
          <groupId>org.slf4j</groupId>
          <artifactId>slf4j-simple</artifactId>
          <version>2.0.18</version>
        </dependency>
      </dependencies>
    </profile>
  </profiles>

  <build>
    <plugins>
      <plugin>
        <artifactId>maven-dependency-plugin</artifactId>
        <version>3.8.1</version>
        <configuration>
          <includeScope>runtime</includeScope>
          <outputDirectory>${jars}</outputDirectory>
        </configuration>
      </plugin>
    </plugins>
  </build>
</project>
