<!-- The EthernetKRL channel for kuka.src. Save it as Config\User\Common\EthernetKRL\ShowOnce.xml. -->
<ETHERNETKRL>
  <CONFIGURATION>
    <EXTERNAL>
      <IP>192.168.0.2</IP>
      <PORT>3000</PORT>
      <TYPE>Server</TYPE>
    </EXTERNAL>
  </CONFIGURATION>
  <RECEIVE>
    <RAW>
      <ELEMENT Tag="Line" Type="STREAM" Set_Flag="1" Size="128" EOS="10" />
    </RAW>
  </RECEIVE>
  <SEND />
</ETHERNETKRL>
