/** A safe checker for services that stay on RocketMQ's clients. It needs nothing but JDBC. */
package escrow.rocketmq;
