<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <parent>
    <groupId>escrow.tests</groupId>
    <artifactId>rocketmq-clients</artifactId>
    <version>0</version>
  </parent>
  <artifactId>grpc-java</artifactId>

  <dependencies>
    <dependency>
      <groupId>org.apache.rocketmq</groupId>
      <artifactId>rocketmq-client-java</artifactId>
      <version>5.2.0</version>
    </dependency>
  </dependencies>
</project>
