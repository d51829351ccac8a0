<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <parent>
    <groupId>escrow.tests</groupId>
    <artifactId>rocketmq-clients</artifactId>
    <version>0</version>
  </parent>
  <artifactId>spring</artifactId>

  <dependencyManagement>
    <dependencies>
      <dependency>
        <groupId>org.springframework.boot</groupId>
        <artifactId>spring-boot-dependencies</artifactId>
        <version>3.5.16</version>
        <type>pom</type>
        <scope>import</scope>
      </dependency>
    </dependencies>
  </dependencyManagement>

  <dependencies>
    <dependency>
      <groupId>org.springframework.boot</groupId>
      <artifactId>spring-boot-starter</artifactId>
    </dependency>
    <dependency>
      <groupId>org.apache.rocketmq</groupId>
      <artifactId>rocketmq-spring-boot-starter</artifactId>
      <version>2.3.6</version>
      <!-- Large, and only for RocketMQ's servers. -->
      <exclusions>
        <exclusion><groupId>org.apache.rocketmq</groupId><artifactId>rocketmq-rocksdb</artifactId></exclusion>
      </exclusions>
    </dependency>
  </dependencies>
</project>
