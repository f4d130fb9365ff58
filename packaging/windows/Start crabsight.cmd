@echo off
title crabsight
"%~dp0python\python.exe" -m crabsight serve --open --port 8764
if errorlevel 1 pause
