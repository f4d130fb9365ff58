@echo off
title crabsight
set "PATH=%~dp0;%PATH%"
cd /d "%USERPROFILE%"
cmd /k crabsight --help
