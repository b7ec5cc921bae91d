"""The GLSL of `ti.ui`. Depth is reversed, as the camera's matrices have it: 1 is near, 0 far."""

MOST_LIGHTS = 64

_COMMON = """#version 330
uniform mat4 view;
uniform mat4 projection;
uniform vec2 pixels;

// From depths of 0 to 1 to OpenGL's -1 to 1.
vec4 for_opengl(vec4 clip) { return vec4(clip.xy, 2.0 * clip.z - clip.w, clip.w); }
"""

_QUAD = """
vec2 quad_corner() { return vec2(gl_VertexID & 1, gl_VertexID >> 1) * 2.0 - 1.0; }
"""

_LIGHTING = f"""
uniform vec3 ambient;
uniform int light_count;
uniform vec3 lights[{2 * MOST_LIGHTS}];  // A position as the camera sees it, then a colour.

vec3 light_at(vec3 place, vec3 normal, bool two_sided) {{
  vec3 sum = ambient;
  for (int k = 0; k < light_count; ++k) {{
    float facing = dot(normal, normalize(lights[2 * k] - place));
    sum += lights[2 * k + 1] * (two_sided ? abs(facing) : max(facing, 0.0));
  }}
  return sum;
}}
"""

_PLAIN = """
in vec4 tint;
void main() { result = tint; }
"""

# The vertex and the fragment shader of each program.
_PROGRAMS = {
    "image": (
        """
        uniform float y_direction;
        out vec2 uv;
        void main() {
          gl_Position = vec4(quad_corner(), 0.0, 1.0);
          uv = quad_corner() * vec2(0.5, 0.5 * y_direction) + 0.5;
        }
        """,
        """
        uniform sampler2D image;
        in vec2 uv;
        void main() { result = vec4(texture(image, uv).rgb, 1.0); }
        """,
    ),
    "discs": (
        """
        in vec3 center;
        in float radius;
        in vec4 color;
        flat out vec4 tint;
        out vec2 corner;
        void main() {
          corner = quad_corner();
          tint = color;
          vec2 place = center.xy + corner * radius * vec2(pixels.y / pixels.x, 1.0);
          gl_Position = vec4(2.0 * place - 1.0, 0.0, 1.0);
        }
        """,
        """
        flat in vec4 tint;
        in vec2 corner;
        void main() {
          if (dot(corner, corner) > 1.0) discard;
          result = tint;
        }
        """,
    ),
    "triangles": (
        """
        in vec3 position;
        in vec4 color;
        out vec4 tint;
        void main() {
          tint = color;
          gl_Position = vec4(2.0 * position.xy - 1.0, 0.0, 1.0);
        }
        """,
        _PLAIN,
    ),
    "lines": (
        """
        uniform vec2 width;  // In pixels, and as a fraction of the window's height.
        in vec3 begin;
        in vec3 end;
        in vec4 begin_color;
        in vec4 end_color;
        out vec4 tint;
        void main() {
          vec4 a = projection * view * vec4(begin, 1.0);
          vec4 b = projection * view * vec4(end, 1.0);
          // An end that is behind the camera has no place on the screen, so the line is cut first.
          float a_depth = a.w - a.z, b_depth = b.w - b.z;
          float cut = a_depth / (a_depth - b_depth);
          vec2 shares = vec2(a_depth < 0.0 ? cut : 0.0, b_depth < 0.0 ? cut : 1.0);
          vec4 first = mix(a, b, shares.x), last = mix(a, b, shares.y);
          vec2 along = (last.xy / last.w - first.xy / first.w) * pixels;
          vec2 across = vec2(-along.y, along.x) / max(length(along), 1e-20);

          vec2 corner = quad_corner();
          vec4 clip = corner.x < 0.0 ? first : last;
          clip.xy += across * corner.y * (width.x + width.y * pixels.y) / pixels * clip.w;
          gl_Position = max(a_depth, b_depth) < 0.0 ? vec4(2.0, 2.0, 2.0, 1.0) : for_opengl(clip);
          tint = mix(begin_color, end_color, corner.x < 0.0 ? shares.x : shares.y);
        }
        """,
        _PLAIN,
    ),
    "balls": (
        """
        in vec3 center;
        in float radius;
        in vec4 color;
        flat out vec4 tint;
        flat out vec4 ball;
        out vec2 corner;
        void main() {
          corner = quad_corner();
          tint = color;
          ball = vec4((view * vec4(center, 1.0)).xyz, radius);
          // In perspective a ball has the size that Taichi gives it, to which programs are tuned:
          // it grows with the window's width, and shrinks with its distance, not its depth.
          bool is_perspective = projection[3][3] == 0.0;
          float scale = is_perspective ? pixels.x / pixels.y * -ball.z / length(ball.xyz) : 1.0;
          vec3 place = ball.xyz + vec3(corner * radius * scale, 0.0);
          gl_Position = for_opengl(projection * vec4(place, 1.0));
        }
        """,
        _LIGHTING
        + """
        flat in vec4 tint;
        flat in vec4 ball;
        in vec2 corner;
        void main() {
          float height = 1.0 - dot(corner, corner);
          if (height < 0.0) discard;
          vec3 normal = vec3(corner, sqrt(height));
          vec3 place = ball.xyz + ball.w * normal;
          vec4 clip = projection * vec4(place, 1.0);
          gl_FragDepth = clip.w > 0.0 ? clip.z / clip.w : 1.0;
          result = vec4(tint.rgb * light_at(place, normal, false), tint.a);
        }
        """,
    ),
    "mesh": (
        """
        in vec3 position;
        in vec3 normal;
        in vec4 color;
        in mat4 model;
        out vec4 tint;
        out vec3 place;
        out vec3 outward;
        void main() {
          mat4 to_camera = view * model;
          // The cofactors keep a normal at right angles to its surface under any scaling.
          mat3 m = mat3(to_camera);
          mat3 cofactors = mat3(cross(m[1], m[2]), cross(m[2], m[0]), cross(m[0], m[1]));
          outward = cofactors * normal * (determinant(m) < 0.0 ? -1.0 : 1.0);
          outward /= max(length(outward), 1e-30);
          vec4 seen = to_camera * vec4(position, 1.0);
          place = seen.xyz;
          tint = color;
          gl_Position = for_opengl(projection * seen);
        }
        """,
        _LIGHTING
        + """
        uniform bool two_sided;
        in vec4 tint;
        in vec3 place;
        in vec3 outward;
        void main() {
          vec3 normal = outward / max(length(outward), 1e-30);
          result = vec4(tint.rgb * light_at(place, normal, two_sided), tint.a);
        }
        """,
    ),
    "widgets": (
        """
        in vec2 position;
        in vec2 texel;
        in vec4 color;
        out vec4 tint;
        out vec2 uv;
        void main() {
          tint = color;
          uv = texel;
          gl_Position = vec4((2.0 * position / pixels - 1.0) * vec2(1.0, -1.0), 0.0, 1.0);
        }
        """,
        """
        uniform sampler2D image;
        in vec4 tint;
        in vec2 uv;
        void main() { result = tint * texture(image, uv); }
        """,
    ),
}


def sources(program: str) -> tuple[str, str]:
    vertex, fragment = _PROGRAMS[program]
    return _COMMON + _QUAD + vertex, _COMMON + "out vec4 result;\n" + fragment
