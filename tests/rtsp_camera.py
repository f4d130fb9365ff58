"""A real RTSP camera on loopback, for the system's Python: `rtsp_camera.py PORT FOLDER FPS`.

It loops over FOLDER/0.jpg, 1.jpg and so on as H.264, and wants the user "line" with the password "s3cret".
"""

import sys

import gi

gi.require_version("Gst", "1.0")
gi.require_version("GstRtspServer", "1.0")
from gi.repository import GLib, Gst, GstRtspServer  # noqa: E402

port, folder, fps = sys.argv[1:]
Gst.init(None)
factory = GstRtspServer.RTSPMediaFactory()
factory.set_launch(
    f'( multifilesrc location="{folder}/%d.jpg" loop=true caps=image/jpeg,framerate={fps}/1 ! jpegdec ! videoconvert '
    f"! x264enc tune=zerolatency speed-preset=ultrafast key-int-max={fps} bitrate=4000 threads=1 "
    "! rtph264pay name=pay0 )"
)
permissions, token, auth = GstRtspServer.RTSPPermissions(), GstRtspServer.RTSPToken(), GstRtspServer.RTSPAuth()
for permission in ("media.factory.access", "media.factory.construct"):
    permissions.add_permission_for_role("viewer", permission, True)
factory.set_permissions(permissions)
token.set_string("media.factory.role", "viewer")
auth.add_basic(GstRtspServer.RTSPAuth.make_basic("line", "s3cret"), token)
server = GstRtspServer.RTSPServer(address="127.0.0.1", service=port)
server.set_auth(auth)
server.get_mount_points().add_factory("/belt", factory)
server.attach(None)
GLib.MainLoop().run()
