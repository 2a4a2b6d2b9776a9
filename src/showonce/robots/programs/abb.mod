MODULE ShowOnce
  ! showonce on an ABB arm: find a part and move above it. NOT YET RUN ON A CONTROLLER: start slowly.
  ! Needs option 616-1 PC Interface. Replace tool0 by the tool that was used for calibration.
  VAR socketdev link;
  VAR num request_id := 0;
  ! 1 id, 2 status, 3 part, 4 to 6 position, 7 to 10 quaternion, 11 value
  VAR num reply{11};

  PROC ShowOncePick()
    VAR robtarget pick;
    SocketClose link;
    SocketCreate link;
    SocketConnect link, "192.168.0.2", 3000;
    Ask "HELLO,", ",1,abb";
    Ask "FIND,", ",1";
    IF reply{2} = 1 THEN
      ! The arm's configuration and external axes stay as they are now.
      pick := CRobT(\Tool:=tool0 \WObj:=wobj0);
      pick.trans := [reply{4}, reply{5}, reply{6}];
      pick.rot := NOrient([reply{7}, reply{8}, reply{9}, reply{10}]);
      ConfL \Off;
      MoveL RelTool(pick, 0, 0, -80), v100, fine, tool0;
      ! Open the gripper to reply{11} mm, MoveL to pick, close, and lift.
    ELSEIF reply{2} <> 2 THEN
      TPWrite "showonce status " \Num:=reply{2};
    ENDIF
    SocketClose link;
  ENDPROC

  PROC Ask(string command, string arguments)
    VAR string line := "";
    VAR string piece;
    VAR bool parsed;
    request_id := request_id MOD 9999 + 1;
    SocketSend link \Str:=command + NumToStr(request_id, 0) + arguments + "\0A";
    WHILE StrFind(line, 1, "\0A") > StrLen(line) DO
      SocketReceive link \Str:=piece \Time:=30;
      line := line + piece;
    ENDWHILE
    parsed := StrToVal("[" + StrPart(line, 2, StrLen(line) - 3) + "]", reply);
    IF (NOT parsed) OR (reply{1} <> request_id) THEN
      TPWrite "showonce gave no answer to this request";
      EXIT;
    ENDIF
  ENDPROC
ENDMODULE
