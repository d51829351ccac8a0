<?xml version="1.0" encoding="UTF-8"?>
<connector xmlns="https://jakarta.ee/xml/ns/jakartaee" version="2.0" metadata-complete="true">
  <display-name>Escrow</display-name>
  <vendor-name>Escrow</vendor-name>
  <eis-type>Jakarta Messaging 3.1</eis-type>
  <resourceadapter>
    <resourceadapter-class>escrow.jca.EscrowResourceAdapter</resourceadapter-class>
    <config-property>
      <description>escrow://HOST:PORT</description>
      <config-property-name>url</config-property-name>
      <config-property-type>java.lang.String</config-property-type>
    </config-property>
    <config-property>
      <description>The access key's name</description>
      <config-property-name>userName</config-property-name>
      <config-property-type>java.lang.String</config-property-type>
    </config-property>
    <config-property>
      <description>The access key's secret</description>
      <config-property-name>password</config-property-name>
      <config-property-type>java.lang.String</config-property-type>
      <config-property-confidential>true</config-property-confidential>
    </config-property>

    <outbound-resourceadapter>
      <connection-definition>
        <managedconnectionfactory-class>escrow.jca.EscrowManagedConnectionFactory</managedconnectionfactory-class>
        <config-property>
          <description>escrow://HOST:PORT, in place of the adapter's</description>
          <config-property-name>url</config-property-name>
          <config-property-type>java.lang.String</config-property-type>
        </config-property>
        <config-property>
          <description>The access key's name, in place of the adapter's</description>
          <config-property-name>userName</config-property-name>
          <config-property-type>java.lang.String</config-property-type>
        </config-property>
        <config-property>
          <description>The access key's secret</description>
          <config-property-name>password</config-property-name>
          <config-property-type>java.lang.String</config-property-type>
          <config-property-confidential>true</config-property-confidential>
        </config-property>
        <config-property>
          <description>The client id of its connections</description>
          <config-property-name>clientId</config-property-name>
          <config-property-type>java.lang.String</config-property-type>
        </config-property>
        <connectionfactory-interface>jakarta.jms.ConnectionFactory</connectionfactory-interface>
        <connectionfactory-impl-class>escrow.internal.jca.outbound.PooledConnectionFactory</connectionfactory-impl-class>
        <connection-interface>jakarta.jms.Connection</connection-interface>
        <connection-impl-class>escrow.internal.jca.outbound.ConnectionHandle</connection-impl-class>
      </connection-definition>
      <transaction-support>XATransaction</transaction-support>
      <authentication-mechanism>
        <authentication-mechanism-type>BasicPassword</authentication-mechanism-type>
        <credential-interface>jakarta.resource.spi.security.PasswordCredential</credential-interface>
      </authentication-mechanism>
      <reauthentication-support>false</reauthentication-support>
    </outbound-resourceadapter>

    <inbound-resourceadapter>
      <messageadapter>
        <messagelistener>
          <messagelistener-type>jakarta.jms.MessageListener</messagelistener-type>
          <activationspec>
            <activationspec-class>escrow.jca.EscrowActivationSpec</activationspec-class>
          </activationspec>
        </messagelistener>
      </messageadapter>
    </inbound-resourceadapter>

    <adminobject>
      <adminobject-interface>jakarta.jms.Queue</adminobject-interface>
      <adminobject-class>escrow.jca.AdministeredQueue</adminobject-class>
      <config-property>
        <description>The queue's name</description>
        <config-property-name>name</config-property-name>
        <config-property-type>java.lang.String</config-property-type>
      </config-property>
    </adminobject>
    <adminobject>
      <adminobject-interface>jakarta.jms.Topic</adminobject-interface>
      <adminobject-class>escrow.jca.AdministeredTopic</adminobject-class>
      <config-property>
        <description>The topic's name</description>
        <config-property-name>name</config-property-name>
        <config-property-type>java.lang.String</config-property-type>
      </config-property>
    </adminobject>
  </resourceadapter>
</connector>
