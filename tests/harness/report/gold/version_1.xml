<?xml version="1.0" encoding="utf-8"?>
<testsuites>
  <testsuite name="agno-port" timestamp="2026-12-25T12:04:22+00:00" tests="2" failures="1" errors="0" time="0.000">
    <testcase classname="agno-port" name="fixtures/research_team/scenarios/one_revision" time="0.000">
      <failure type="diverged" message="step 6, node analyst: the node writes something else">step 6, node analyst: the node writes something else
path: writes.sender
baseline: "analyst"
candidate: "researcher"</failure>
    </testcase>
    <testcase classname="agno-port" name="fixtures/research_team/scenarios/nothing_found" time="0.000" />
  </testsuite>
</testsuites>
