"""Values as plain JSON data: frozen at capture, compared without their classes, rebuilt for replay."""
