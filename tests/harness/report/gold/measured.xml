<?xml version="1.0" encoding="utf-8"?>
<testsuites>
  <testsuite name="agno-port" timestamp="2027-01-04T14:51:43+00:00" tests="4" failures="0" errors="0" time="0.000">
    <testcase classname="agno-port" name="fixtures/trading_desk/scenarios/local_model" time="0.000" />
    <testcase classname="agno-port" name="fixtures/trading_desk/scenarios/local_model as fixtures.trading_desk.workflow:build_workflow" time="0.000" />
    <testcase classname="agno-port" name="fixtures/research_team/scenarios/revision_limit" time="0.000" />
    <testcase classname="agno-port" name="fixtures/research_team/scenarios/revision_limit as fixtures.research_team.agno_workflow:build_workflow" time="0.000" />
  </testsuite>
</testsuites>
