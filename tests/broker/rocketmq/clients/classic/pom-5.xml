<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <parent>
    <groupId>escrow.tests</groupId>
    <artifactId>rocketmq-clients</artifactId>
    <version>0</version>
  </parent>
  <artifactId>classic-5</artifactId>

  <dependencies>
    <!-- rocketmq-client of the same version, and mqadmin. -->
    <dependency>
      <groupId>org.apache.rocketmq</groupId>
      <artifactId>rocketmq-tools</artifactId>
      <version>5.5.1</version>
      <!-- Large, and only for RocketMQ's servers. -->
      <exclusions>
        <exclusion><groupId>org.rocksdb</groupId><artifactId>rocksdbjni</artifactId></exclusion>
      </exclusions>
    </dependency>
    <!-- The database of the manual's example. -->
    <dependency>
      <groupId>com.h2database</groupId>
      <artifactId>h2</artifactId>
      <version>2.3.232</version>
    </dependency>
  </dependencies>
</project>
