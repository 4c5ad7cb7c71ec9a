<?xml version="1.0" encoding="utf-8"?>
<testsuites>
  <testsuite name="agno-port" timestamp="2027-01-04T14:36:56+00:00" tests="2" failures="2" errors="0" time="0.000">
    <testcase classname="agno-port" name="scenarios/late_parcel" time="0.000">
      <failure type="diverged" message="step 3, node draft: this call to the model Model is not in the recording">step 3, node draft: this call to the model Model is not in the recording
path: request.messages[0].content
baseline: "You are a careful support agent. Follow the shop's rules and never promise a date. Follow the shop's rules and never promise a date. Follow the shop's rules and never promise a date. Follow the shop's rules and never promise a date. Follow…
candidate: "You are a careful  support agent. Follow the shop's rules and never promise a date. Follow the shop's rules and never promise a date. Follow the shop's rules and never promise a date. Follow the shop's rules and never promise a date. Follo…
~ messages[0].content: "You are a careful support agent. Follow the shop's rules and never promise a date. Follow the shop's rules and never promise a date. Fol…
~ messages[1].content: "An answer of some length.An answer of some length." -&gt; "An answer of some length.An answer of some length.!"</failure>
    </testcase>
    <testcase classname="agno-port" name="scenarios/other" time="0.000">
      <failure type="diverged" message="step 3, node draft: this call to the model Model is not in the recording">step 3, node draft: this call to the model Model is not in the recording
path: request.messages[0].content
baseline: "You are a careful support agent. Follow the shop's rules and never promise a date. Follow the shop's rules and never promise a date. Follow the shop's rules and never promise a date. Follow the shop's rules and never promise a date. Follow…
candidate: "You are a careful  support agent. Follow the shop's rules and never promise a date. Follow the shop's rules and never promise a date. Follow the shop's rules and never promise a date. Follow the shop's rules and never promise a date. Follo…
~ messages[0].content: "You are a careful support agent. Follow the shop's rules and never promise a date. Follow the shop's rules and never promise a date. Fol…
~ messages[1].content: "An answer of some length.An answer of some length." -&gt; "An answer of some length.An answer of some length.!"</failure>
    </testcase>
  </testsuite>
</testsuites>
